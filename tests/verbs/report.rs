//! A report on TCP against verbs, over one link.

use std::fs;

use crate::common;
use crate::runtime::{in_guest, rdma_packets};

#[test]
#[ignore = "needs the Soft-RoCE guest"]
fn a_report_compares_tcp_with_verbs_and_labels_both_emulated() {
    in_guest(|| {
        let folder = tempfile::tempdir().unwrap();
        let run = |arguments: &str| common::json(&mut common::run(folder.path(), arguments));
        for transport in ["tcp", "verbs"] {
            let before = rdma_packets();
            run(&format!(
                "sweep --runtime builtin --transport {transport} --procs 2 --sizes 8,1K,32K \
                 --collectives bcast --algorithms default,binomial --out {transport}"
            ));
            assert_eq!(rdma_packets() > before, transport == "verbs");
        }

        let summary = run("report tcp verbs --out both");
        let ratio = &summary["ratios"][0];
        assert_eq!([&ratio["baseline"], &ratio["run"]], ["tcp", "verbs"]);
        assert_eq!(ratio["cells"], 3);
        let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(read("both/report.html").contains("Timings labelled emulated"));
        let plots = summary["plots"].as_array().unwrap();
        assert!(plots[0].as_str().unwrap().contains("compare-bcast-overlay"));
        for plot in plots {
            assert!(read(plot.as_str().unwrap()).contains("emulated"), "{plot}");
        }
    });
}
