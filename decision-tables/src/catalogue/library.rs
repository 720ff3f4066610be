//! A library's product and version.

use std::fmt;

use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    OpenMpi,
    Mpich,
    Mvapich,
    Intel,
}

/// A release, such as Open MPI 4.1.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library {
    pub product: Product,
    /// Parts that were not given are 0.
    pub version: [u32; 3],
}

impl Library {
    /// Reads `Open MPI 4.1.4`, `MPICH 5.0.2`, `MVAPICH 4.1` or `Intel MPI 2021.18.1`.
    pub fn parse(text: &str) -> Option<Self> {
        let names = [
            ("openmpi", Product::OpenMpi),
            ("mvapich", Product::Mvapich),
            ("mpich", Product::Mpich),
            ("intel", Product::Intel),
        ];
        let plain = text.to_lowercase().replace(' ', "");
        let (_, product) = names
            .into_iter()
            .find(|(name, _)| plain.starts_with(name))?;
        let mut numbers = text
            .split(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse);
        let version = [
            numbers.next()?,
            numbers.next().unwrap_or(0),
            numbers.next().unwrap_or(0),
        ];
        Some(Self { product, version })
    }

    /// The target that writes this library's format. There is none for Open MPI 6 and later.
    pub fn target(self) -> Option<Target> {
        match (self.product, self.version[0]) {
            (Product::OpenMpi, ..=4) => Some(Target::OpenMpi4),
            (Product::OpenMpi, 5) => Some(Target::OpenMpi5),
            (Product::OpenMpi, _) => None,
            (Product::Mpich | Product::Mvapich, _) => Some(Target::Mpich),
            (Product::Intel, _) => Some(Target::Intel),
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = match self.product {
            Product::OpenMpi => "Open MPI",
            Product::Mpich => "MPICH",
            Product::Mvapich => "MVAPICH",
            Product::Intel => "Intel MPI",
        };
        match self.version {
            [major, minor, 0] => write!(f, "{product} {major}.{minor}"),
            [major, minor, patch] => write!(f, "{product} {major}.{minor}.{patch}"),
        }
    }
}
