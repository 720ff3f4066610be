//! A plan as text: one item a line, with tabs between the fields.
//!
//! The last line holds the digest of those before it, so that a plan that was cut short or edited
//! is not followed in part.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use super::{Pin, PinEffect, PinSource, Plan, Setting, Value, digest};

const TITLE: &str = "colltune guard plan, version 1";

const SOURCES: [(PinSource, &str); 3] = [
    (PinSource::Environment, "environment"),
    (PinSource::Control, "control"),
    (PinSource::GivenControl, "given-control"),
];

impl Plan {
    /// No field may hold a tab or a line break.
    pub fn to_text(&self) -> String {
        let version: Vec<_> = self.version.iter().map(u32::to_string).collect();
        let mut lines = vec![
            TITLE.into(),
            format!("serves\t{}\t{}", self.banner, version.join(".")),
            format!("unpinned\t{}", self.unpinned),
        ];
        lines.extend(self.origin.iter().map(|name| format!("origin\t{name}")));
        lines.extend((self.forwarded.iter()).map(|(by, mark)| format!("forwarded\t{by}\t{mark}")));
        lines.extend((self.size_variables.iter()).map(|name| format!("size\t{name}")));
        lines.extend((self.files.iter()).map(|(name, digest)| format!("file\t{name}\t{digest:x}")));
        lines.extend(self.rules.iter().map(|name| format!("rules\t{name}")));
        lines.extend(self.settings.iter().map(setting_line));
        lines.extend(self.pins.iter().map(pin_line));
        let body = lines.join("\n");
        format!("{body}\nend\t{:x}\n", digest(body.as_bytes()))
    }

    /// Plans that follow each other.
    pub fn read_all(text: &str) -> Option<Vec<Self>> {
        let plans = text.strip_prefix(TITLE)?.split(TITLE);
        plans
            .map(|rest| Self::from_text(&format!("{TITLE}{rest}")))
            .collect()
    }

    /// `None` unless `text` is just as [`Self::to_text`] wrote it.
    pub fn from_text(text: &str) -> Option<Self> {
        let (body, end) = text.strip_suffix('\n')?.rsplit_once("\nend\t")?;
        let mut lines = body.split('\n');
        if end != format!("{:x}", digest(body.as_bytes())) || lines.next() != Some(TITLE) {
            return None;
        }
        let mut plan = Self::default();
        lines.try_for_each(|line| plan.add(&line.split('\t').collect::<Vec<_>>()))?;
        Some(plan)
    }

    fn add(&mut self, fields: &[&str]) -> Option<()> {
        match *fields {
            ["serves", banner, version] => {
                let parts = version.split_terminator('.');
                self.version = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
                self.banner = banner.into();
            }
            ["rules", name] => self.rules = Some(name.into()),
            ["unpinned", name] => self.unpinned = name.into(),
            ["origin", name] => self.origin = Some(name.into()),
            ["forwarded", by, mark] => self.forwarded = Some((by.into(), mark.into())),
            ["size", name] => self.size_variables.push(name.into()),
            ["file", name, digest] => {
                (self.files).push((name.into(), u64::from_str_radix(digest, 16).ok()?));
            }
            ["set", first, last, variable, kind, value] => self.settings.push(Setting {
                procs: first.parse().ok()?..=last.parse().ok()?,
                variable: variable.into(),
                value: match kind {
                    "text" => Value::Text(value.into()),
                    "file" => Value::File(value.into()),
                    _ => return None,
                },
            }),
            ["pin", source, name, harmless, ref effect @ ..] => self.pins.push(Pin {
                name: name.into(),
                source: SOURCES.iter().find(|(_, word)| *word == source)?.0,
                harmless: harmless.split_terminator('|').map(String::from).collect(),
                effect: pin_effect(effect)?,
            }),
            _ => return None,
        }
        Some(())
    }
}

fn setting_line(setting: &Setting) -> String {
    let (kind, value) = match &setting.value {
        Value::Text(text) => ("text", text),
        Value::File(name) => ("file", name),
    };
    let (first, last) = (setting.procs.start(), setting.procs.end());
    format!(
        "set\t{first}\t{last}\t{}\t{kind}\t{value}",
        setting.variable
    )
}

fn pin_line(pin: &Pin) -> String {
    let source = SOURCES.iter().find(|(source, _)| *source == pin.source);
    let source = source.map_or("", |(_, word)| word);
    let effect = match &pin.effect {
        PinEffect::Stops => "stops".into(),
        PinEffect::Sleeps { switch, variable } => format!("sleeps\t{switch}\t{variable}"),
        PinEffect::Outranks => "outranks".into(),
        PinEffect::LeavesOut(variable) => format!("leaves-out\t{variable}"),
        PinEffect::SkipsBarrier => "skips-barrier".into(),
    };
    let harmless = pin.harmless.join("|");
    format!("pin\t{source}\t{}\t{harmless}\t{effect}", pin.name)
}

fn pin_effect(fields: &[&str]) -> Option<PinEffect> {
    Some(match *fields {
        ["stops"] => PinEffect::Stops,
        ["sleeps", switch, variable] => PinEffect::Sleeps {
            switch: switch.into(),
            variable: variable.into(),
        },
        ["outranks"] => PinEffect::Outranks,
        ["leaves-out", variable] => PinEffect::LeavesOut(variable.into()),
        ["skips-barrier"] => PinEffect::SkipsBarrier,
        _ => return None,
    })
}
