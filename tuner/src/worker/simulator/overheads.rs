//! The processor time of a message, which a platform gives in SMPI's settings. Outside SMPI,
//! SimGrid neither charges it nor tells it.

use anyhow::{Context, Result};
use roxmltree::{Document, ParsingOptions};

#[derive(Debug, Default, PartialEq)]
pub struct Overheads {
    pub send: Overhead,
    pub receive: Overhead,
}

/// For messages above each size: the seconds for one, and the seconds for each of its bytes.
#[derive(Debug, Default, PartialEq)]
pub struct Overhead(Vec<[f64; 3]>);

impl Overheads {
    pub fn parse(platform: &str) -> Result<Self> {
        let options = ParsingOptions {
            allow_dtd: true,
            ..ParsingOptions::default()
        };
        let document = Document::parse_with_options(platform, options)
            .context("this is not a platform in XML")?;
        let overhead = |ids: &[&str]| {
            let named = |id| {
                document
                    .descendants()
                    .find(|it| it.has_tag_name("prop") && it.attribute("id") == Some(id))
            };
            let Some(setting) = ids.iter().copied().find_map(named) else {
                return Ok(Overhead::default());
            };
            let value = setting.attribute("value").unwrap_or_default();
            Overhead::parse(value).with_context(|| {
                let line = document.text_pos_at(setting.range().start).row;
                format!("line {line}: `{value}` is not an overhead such as 0:2e-7:0 (size:seconds:seconds a byte)")
            })
        };
        Ok(Self {
            send: overhead(&["smpi/ois", "smpi/os"])?,
            receive: overhead(&["smpi/or"])?,
        })
    }
}

impl Overhead {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|it| (0.0..f64::INFINITY).contains(it))
        };
        let piece = |text: &str| {
            let numbers: Vec<f64> = text.split(':').map(number).collect::<Option<_>>()?;
            Some([
                numbers[0],
                *numbers.get(1)?,
                numbers.get(2).copied().unwrap_or(0.0),
            ])
        };
        let mut pieces: Vec<_> = text
            .split_terminator(';')
            .map(piece)
            .collect::<Option<_>>()?;
        pieces.sort_by(|a, b| a[0].total_cmp(&b[0]));
        Some(Self(pieces))
    }

    pub fn seconds(&self, bytes: u64) -> f64 {
        let bytes = bytes as f64;
        let piece = self
            .0
            .iter()
            .rfind(|piece| piece[0] < bytes)
            .or(self.0.first());
        piece.map_or(0.0, |[_, each, per_byte]| each + per_byte * bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(value: &str) -> Result<Overheads> {
        Overheads::parse(&format!(
            "<platform><config>\n<prop id='smpi/os' value='{value}'/></config></platform>"
        ))
    }

    #[test]
    fn an_overhead_depends_on_the_size() {
        let overheads = parse("1000:8:0.5;0:2").unwrap();
        assert_eq!(
            [1000, 1002].map(|bytes| overheads.send.seconds(bytes)),
            [2.0, 509.0]
        );
        assert_eq!(overheads.receive.seconds(1000), 0.0);
    }

    #[test]
    fn a_bad_overhead_is_named_by_line() {
        for value in ["fast", "0", "0:-1:0", "0:NaN:0"] {
            let error = parse(value).unwrap_err().to_string();
            assert!(error.starts_with(&format!("line 2: `{value}`")), "{error}");
        }
    }
}
