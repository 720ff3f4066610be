//! All use of `serde_yaml`, so that it can be replaced in one place.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::files::{self, ReadError};

/// The parser's time grows with the square of the brackets' nesting.
const MAX_BRACKETS: usize = 128;

/// Reads a YAML file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, ReadError> {
    parse(&files::read_text(path)?, path)
}

/// Parses YAML text. `origin` names it in errors.
pub fn parse<T: DeserializeOwned>(text: &str, origin: &Path) -> Result<T, ReadError> {
    let mut open = 0_usize;
    for (line, content) in (1..).zip(text.lines()) {
        for byte in content.bytes() {
            match byte {
                b'[' | b'{' => open += 1,
                b']' | b'}' => open = open.saturating_sub(1),
                _ => continue,
            }
            if open > MAX_BRACKETS {
                let cause = format!("brackets are nested more than {MAX_BRACKETS} deep");
                return Err(ReadError::new(origin, Some(line), cause));
            }
        }
    }
    serde_yaml::from_str(text).map_err(|error| {
        let (cause, at) = (error.to_string(), error.location());
        let place = at
            .as_ref()
            .map(|at| format!(" at line {} column {}", at.line(), at.column()));
        let cause = cause.replacen(&place.unwrap_or_default(), "", 1);
        ReadError::new(origin, at.map(|at| at.line()), cause)
    })
}

/// Writes plain data as YAML.
pub fn to_string<T: Serialize>(value: &T) -> String {
    serde_yaml::to_string(value).expect("plain data has a YAML form")
}

/// A value stored as its text. Unlike serde's `try_from`, it fails on the value's own line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Parser<T>(PhantomData<T>);

        impl<T: FromStr<Err: Display>> Visitor<'_> for Parser<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("one line of text")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Parser(PhantomData)).map(Self)
    }
}

/// Reads a mapping and checks it, so that a failure has the mapping's own line.
pub(crate) struct Checked<T, F> {
    expected: &'static str,
    check: F,
    mapping: PhantomData<T>,
}

impl<T, F> Checked<T, F> {
    pub fn new(expected: &'static str, check: F) -> Self {
        Self {
            expected,
            check,
            mapping: PhantomData,
        }
    }
}

impl<'de, T, F> DeserializeSeed<'de> for Checked<T, F>
where
    Self: Visitor<'de, Value = T>,
{
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>, E: Display, F: FnOnce(&T) -> Result<(), E>> Visitor<'de>
    for Checked<T, F>
{
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let value = T::deserialize(MapAccessDeserializer::new(map))?;
        (self.check)(&value).map_err(A::Error::custom)?;
        Ok(value)
    }
}

/// A file's `version` field, which must be `N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version<const N: u32>;

impl<const N: u32> Serialize for Version<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(N)
    }
}

impl<'de, const N: u32> Deserialize<'de> for Version<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|Text(version)| version)
    }
}

impl<const N: u32> FromStr for Version<N> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() == Ok(N) {
            true => Ok(Self),
            false => Err(format!(
                "this colltune reads version {N}, not `{text:.20}`; a newer file needs a newer colltune"
            )),
        }
    }
}
