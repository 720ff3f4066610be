//! Which runtime a flag, a version text or a table speaks of.

use std::fmt;
use std::str::FromStr;

use colltune_decision_tables::table::{Caveat, Source};
use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::{Delivery, LIBRARIES, Library, Target};

#[derive(Debug, PartialEq, Eq)]
pub struct Product {
    /// Its name in flags. Its title starts with it, spaces and letter case aside.
    pub name: &'static str,
    pub title: &'static str,
    /// What other tools call it.
    pub aliases: &'static [&'static str],
    /// How its version text begins, up to the version.
    pub banner: &'static str,
    /// Whether it reads the library's tuning file. If not, only the preload can tune it, and no flag names it.
    pub reads_tuning_file: bool,
}

impl Product {
    /// The product with this name, title or alias, spaces and letter case aside.
    pub fn named(text: &str) -> Option<&'static Self> {
        products()
            .map(|(_, product)| product)
            .find(|product| product.is_named(text))
    }

    fn is_named(&self, text: &str) -> bool {
        let mut names = [&self.name, &self.title].into_iter().chain(self.aliases);
        names.any(|name| squeezed(name) == squeezed(text))
    }
}

fn products() -> impl Iterator<Item = (&'static dyn Library, &'static Product)> {
    all_products().filter(|(_, product)| product.reads_tuning_file)
}

fn all_products() -> impl Iterator<Item = (&'static dyn Library, &'static Product)> {
    let of = |&it: &&'static dyn Library| std::iter::repeat(it).zip(it.description().products);
    LIBRARIES.iter().flat_map(of)
}

fn squeezed(text: &str) -> String {
    text.trim().to_lowercase().replace([' ', '-', '_'], "")
}

/// A product and its version, such as Open MPI 4.1.4.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LibraryVersion {
    pub library: &'static dyn Library,
    pub product: &'static Product,
    /// Parts that were not given are 0.
    pub version: [u32; 3],
}

impl LibraryVersion {
    /// Reads the start of `MPI_Get_library_version`, or what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let plain = squeezed(text);
        let (library, product) = all_products().find(|(_, product)| {
            plain.starts_with(product.name) || text.starts_with(product.banner)
        })?;
        let mut numbers = text
            .split(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse);
        let version = [
            numbers.next()?,
            numbers.next().unwrap_or(0),
            numbers.next().unwrap_or(0),
        ];
        Some(Self {
            library,
            product,
            version,
        })
    }

    /// The target that writes tables for it, or why there is none.
    pub fn target(self) -> Result<Target, &'static str> {
        match self.product.reads_tuning_file {
            true => self.library.target_for(self.version),
            false => Err("it reads no tuning file that colltune can write"),
        }
    }

    /// Whether a table for `target` can reach it.
    pub fn takes(self, target: Target) -> bool {
        target == Target::PRELOAD || self.target() == Ok(target)
    }

    /// Its own way to take a table. A version that is too new for any is treated as the newest one is.
    pub(crate) fn nearest_delivery(self) -> &'static dyn Delivery {
        let all = self.library.description().deliveries;
        let own = all.iter().find(|it| self.target() == Ok(it.target()));
        *own.unwrap_or(&all[all.len() - 1])
    }
}

impl fmt::Display for LibraryVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = self.product.title;
        match self.version {
            [major, minor, 0] => write!(f, "{product} {major}.{minor}"),
            [major, minor, patch] => write!(f, "{product} {major}.{minor}.{patch}"),
        }
    }
}

/// A value of `--runtime`, `--to` or `--for`: a target such as `openmpi4`, or a product in any
/// version, such as `openmpi` or `mvapich`.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum TargetName {
    Target(Target),
    #[display("{}", _1.name)]
    Product(&'static dyn Library, &'static Product),
}

impl TargetName {
    pub const BUILTIN: Self = Self::Target(Target::BUILTIN);

    /// The name that covers all of a library's products and versions.
    pub fn of(library: &'static dyn Library) -> Self {
        match library.description().deliveries {
            [only] => Self::Target(only.target()),
            _ => Self::Product(library, &library.description().products[0]),
        }
    }

    /// Every name, for help texts and messages.
    pub fn list() -> String {
        let others = products()
            .map(|(_, product)| product.name)
            .filter(|name| name.parse::<Target>().is_err());
        Target::all().map(Target::name).chain(others).join(", ")
    }

    /// `None` for the built-in runtime.
    pub fn library(self) -> Option<&'static dyn Library> {
        match self {
            Self::Target(target) => target.library(),
            Self::Product(library, _) => Some(library),
        }
    }

    /// The targets that the name can stand for, the oldest first.
    pub fn targets(self) -> Vec<Target> {
        match self {
            Self::Target(target) => vec![target],
            Self::Product(library, _) => library.targets().collect(),
        }
    }

    /// `likely` if the name can stand for it, and else the oldest target, whose rules are safe
    /// on the later ones too.
    pub fn target(self, likely: Option<Target>) -> Target {
        let targets = self.targets();
        likely
            .filter(|likely| targets.contains(likely))
            .unwrap_or(targets[0])
    }

    pub fn covers(self, version: LibraryVersion) -> bool {
        match self {
            Self::Target(target) => version.takes(target),
            Self::Product(_, product) => version.product == product,
        }
    }
}

impl FromStr for TargetName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = squeezed(text);
        let product = products().find(|(_, it)| it.is_named(text));
        let named = plain.parse().ok().map(Self::Target);
        let named = named.or(product.map(|(library, product)| Self::Product(library, product)));
        named.ok_or_else(
            || match LibraryVersion::parse(text).map(|it| (it, it.target())) {
                Some((version, Err(cause))) => {
                    format!("there is no target for {version}\n  cause: {cause}")
                }
                _ => format!("`{text:.80}` is not one of {}", Self::list()),
            },
        )
    }
}

impl Serialize for TargetName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The runtime whose timings a table was fitted to.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The table's `runtime`. The error holds a name that colltune does not know.
    pub name: Option<Result<TargetName, String>>,
    pub version: Option<LibraryVersion>,
}

impl Identity {
    pub fn of(source: &Source) -> Self {
        let name = |text: &String| match text.parse() {
            Ok(name) => Ok(name),
            // The simulator runs the built-in algorithms.
            Err(_) if source.caveats.contains(&Caveat::Simulated) => Ok(TargetName::BUILTIN),
            Err(_) => Err(text.clone()),
        };
        Self {
            name: source.runtime.as_ref().map(name),
            version: source.library.as_deref().and_then(LibraryVersion::parse),
        }
    }

    /// The target that the table most likely is for.
    pub fn target(&self) -> Option<Target> {
        let of_version = self.version.and_then(|version| version.target().ok());
        match self.name {
            Some(Ok(name)) => Some(name.target(of_version)),
            Some(Err(_)) | None => of_version,
        }
    }

    /// Whether the timings speak for `target`, and for the product that is `installed`.
    pub fn suits(&self, target: Target, installed: Option<LibraryVersion>) -> bool {
        let name_suits = |name: &TargetName| {
            name.targets().contains(&target) && installed.is_none_or(|it| name.covers(it))
        };
        let version_suits = |measured: LibraryVersion| {
            measured.takes(target) && installed.is_none_or(|it| it.product == measured.product)
        };
        self.name
            .as_ref()
            .is_none_or(|name| name.as_ref().is_ok_and(name_suits))
            && self.version.is_none_or(version_suits)
    }
}
