//! A made-up library, which shows all that adding one takes: this file and a line in the registry.
//!
//! It has two broadcasts. Its tuning file has a line for each rule, sorted by process count and size:
//! `example COLLECTIVE FROM_PROCS FROM_BYTES ALGORITHM`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::{Bytes, Choice, Collective, Procs, Table};
use colltune_mpi::Variable;

use crate::catalogue::{Catalogue, Entry, Hazard};
use crate::formats::diff::diff;
use crate::formats::export::{Destination, Exported, NewRules, Written, export};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{
    CallKind, FileKind, FileRule, FileSteps, Format, SizeThreshold, SizeUnit, TestedValues, Tuning,
    TuningFile,
};
use crate::launcher::{LaunchRequest, library_of};
use crate::library::Forced;
use crate::proof::{ForcingCheck, ProofMethod};
use crate::ship::guard::{Guard, UNPINNED};
use crate::ship::{ReleaseFiles, ship};
use crate::*;
use colltune_preload::plan::Plan;

const EXAMPLE: Target = Target("example");

pub struct MadeUp;

impl Library for MadeUp {
    fn description(&self) -> &'static Description {
        &Description {
            title: "Example MPI",
            products: &[Product {
                name: "example",
                title: "Example MPI",
                aliases: &[],
                banner: "Example MPI",
                reads_tuning_file: true,
            }],
            deliveries: &[&MadeUp],
            file_names: &["libexample.so"],
            module_roots: &[],
            launchers: &["examplerun"],
            launcher_banners: &["examplerun"],
            process_manager: "example",
            setting_flags: &[],
            srun_plugins: &["pmix"],
            file_controls: &["EXAMPLE_FILE"],
            transport: TransportSettings {
                controls: &[],
                variables: &[],
                to_use_rdma: "",
                to_use_memory: "",
            },
            is_fixed_at_launch: false,
            calls_to_settle: 1,
        }
    }

    fn target_for(&self, _: [u32; 3]) -> Result<Target, &'static str> {
        Ok(EXAMPLE)
    }

    fn arrange_launch(&self, command: &mut Command, request: &LaunchRequest) {
        command.args(&request.hosts);
    }

    fn inspects(&self, control: &str) -> bool {
        control.starts_with("EXAMPLE_")
    }

    fn debug_build(&self, _: &Installation) -> Option<String> {
        None
    }

    fn environment_names(&self, _: &Installation, control: &str) -> Vec<String> {
        vec![control.into()]
    }

    fn selector(&self, collective: &Collective) -> String {
        format!("EXAMPLE_{collective}")
    }

    fn algorithms(
        &self,
        _: &Installation,
        _: &Collective,
        selector: &Variable,
    ) -> Result<BTreeMap<i32, String>> {
        Ok(selector.names.clone())
    }

    fn pin_outranks_table(&self, _: LibraryVersion) -> bool {
        true
    }

    fn force(&self, _: &Installation, _: &Forced, _: &mut Controls) {}

    fn forcing_check(&self, _: &Installation, _: &[Collective], _: u32) -> ForcingCheck {
        ForcingCheck::Calls(Vec::new())
    }

    fn proof_method(&self, _: &Installation) -> ProofMethod {
        ProofMethod::Fingerprints
    }
}

impl Delivery for MadeUp {
    fn target(&self) -> Target {
        EXAMPLE
    }

    fn file_name(&self) -> &'static str {
        "example.txt"
    }

    fn file_variable(&self) -> Option<&'static str> {
        Some("EXAMPLE_FILE")
    }

    fn entries(&self, collective: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        let entries = [
            Entry::new("star", None),
            Entry::new("wheel", None).hazard(Hazard::MixedTypes),
        ];
        entries
            .into_iter()
            .filter(|_| *collective == Collective::Bcast)
            .collect()
    }

    fn recognise(&self, text: &str) -> Option<FileKind> {
        text.starts_with("example ").then_some(FileKind::Readable)
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(Some(Box::new(Self)))
    }

    fn guard(&self, _: &Exported, _: Option<LibraryVersion>) -> Option<Guard> {
        Some(Guard::of(Plan {
            banner: "Example MPI".into(),
            unpinned: UNPINNED.into(),
            ..Plan::default()
        }))
    }
}

impl Format for MadeUp {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        let rule = |(line, text): (usize, &str)| {
            let words = Vec::from_iter(text.split(' '));
            let read = || {
                Some((
                    words.get(1)?.parse().ok()?,
                    words.get(2)?.parse().ok()?,
                    words.get(3)?.parse().ok()?,
                    FileRule::new(Choice::named(*words.get(4)?), line),
                ))
            };
            read().ok_or_else(|| LintFinding::fault(line, "this is no rule", "mend it"))
        };
        Ok(Box::new(ExampleRules(
            (1..)
                .zip(text.lines())
                .map(rule)
                .collect::<Result<_, _>>()?,
        )))
    }

    fn lint(&self, text: &str, _: &LintContext) -> Vec<LintFinding> {
        Vec::from_iter(self.parse(text).err())
    }

    fn write(&self, NewRules { plans, .. }: NewRules) -> Result<Written, LintFinding> {
        let mut written = Written::default();
        for (collective, blocks) in plans {
            for block in blocks {
                for (bytes, choice) in &block.steps {
                    written.text +=
                        &format!("example {collective} {} {bytes} {choice}\n", block.from);
                }
            }
        }
        Ok(written)
    }

    fn can_name(&self, _: &Catalogue, _: &Collective, _: &str) -> bool {
        true
    }

    fn largest_key(&self) -> u64 {
        u64::MAX
    }
}

#[derive(Debug)]
struct ExampleRules(Vec<(Collective, Procs, Bytes, FileRule)>);

impl TuningFile for ExampleRules {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.0.iter().map(|rule| rule.0.clone()).collect()
    }

    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_> {
        let rules = self
            .0
            .iter()
            .filter(|rule| rule.0 == *collective && rule.1 <= call.procs);
        let block = rules.clone().map(|rule| rule.1).max();
        rules
            .filter(|rule| Some(rule.1) == block)
            .map(|rule| (SizeThreshold(SizeUnit::Message, rule.2.0), Some(&rule.3)))
            .collect()
    }

    fn add_tested(&self, _: &Collective, tested: &mut TestedValues) {
        tested.procs.extend(self.0.iter().map(|rule| rule.1.0));
    }
}

fn table(algorithm: &str) -> Table {
    let text = format!(
        "version: 1\nsource: {{runtime: example}}\ncollectives:\n  bcast:\n    \
         swept: {{procs: 2 to 8, bytes: 8 to 4K}}\n    rules: [{{use: {algorithm}}}]\n"
    );
    Table::from_yaml(&text, Path::new("t.yaml")).unwrap()
}

#[test]
fn it_is_recognised_and_swept() -> Result<()> {
    let selector = Variable {
        names: [(1, "star".into()), (2, "new".into())].into(),
        ..Variable::default()
    };
    let inspection = Inspection {
        version_text: "Example MPI 1.2".into(),
        controls: [("EXAMPLE_bcast".into(), selector)].into(),
        ..Inspection::default()
    };
    let installed = Installation::new(Path::new("libexample.so"), inspection, Values::new())?;
    assert_eq!(library_of("examplerun 1.2"), Some(installed.library()));
    assert!(
        "Example"
            .parse::<TargetName>()
            .unwrap()
            .covers(installed.version)
    );
    assert_eq!(
        installed.candidates(&Collective::Bcast)?,
        ["star", "new"].map(Choice::named)
    );
    let (_, live) = installed.forcing(&Collective::Bcast, &Choice::named("star"), false)?;
    assert_eq!(live["EXAMPLE_bcast"], "1");
    Ok(())
}

#[test]
fn its_safe_tables_are_shipped_and_read_back() -> Result<()> {
    let refusal = |table, target| {
        export(&table, Destination::of(target))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(table("wheel"), EXAMPLE).contains("--assume same-datatypes"));
    assert!(refusal(table("star"), openmpi::OPENMPI4).contains("timings of example"));

    let folder = tempfile::tempdir()?;
    let files = ReleaseFiles::new(
        &table("star"),
        Destination::of(EXAMPLE),
        folder.path(),
        None,
    )?;
    let shipment = ship(&files, folder.path())?;
    assert!(shipment.faults(None).is_empty());
    let file = Tuning::load(&shipment.tuning_file(), None, None)?;
    assert!(matches!(file, Tuning::File(EXAMPLE, _)));
    assert_eq!(
        diff(&Tuning::Table(table("star").into()), &file).differences,
        []
    );
    Ok(())
}
