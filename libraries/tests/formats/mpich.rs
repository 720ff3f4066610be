//! A stand-in for an MPICH library's file: a small default tree between zero bytes.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

const BLOCKING: &str = "allgather allgatherv allreduce alltoall alltoallv alltoallw barrier bcast exscan \
    gather gatherv reduce reduce_scatter reduce_scatter_block scan scatter scatterv neighbor_allgather \
    neighbor_allgatherv neighbor_alltoall neighbor_alltoallv neighbor_alltoallw";

/// Every collective runs `nb`, except a bcast on 8 procs or more, and an alltoall, whose `nb` is unsafe.
pub fn default_tree() -> Value {
    let names = BLOCKING
        .split(' ')
        .flat_map(|name| [name.to_owned(), format!("i{name}")]);
    let branch = |name: String| {
        let leaf = json!({ format!("algorithm=MPIR_{}{}_allcomm_nb", name[..1].to_uppercase(), &name[1..]): {} });
        let intra = match &*name {
            "bcast" => {
                json!({ "comm_size<8": leaf, "comm_size=any": { "algorithm=MPIR_Bcast_intra_binomial": {} } })
            }
            "alltoall" => json!({
                "is_sendbuf_inplace=yes": { "algorithm=MPIR_Alltoall_intra_pairwise_sendrecv_replace": {} },
                "is_sendbuf_inplace=no": { "algorithm=MPIR_Alltoall_intra_scattered": {} },
            }),
            _ => leaf.clone(),
        };
        (
            format!("collective={name}"),
            json!({ "comm_type=intra": intra, "comm_type=inter": leaf }),
        )
    };
    Value::Object(names.map(branch).collect::<Map<_, _>>())
}

pub fn library(folder: &Path) -> PathBuf {
    let device = r#"{"collective=bcast":{"comm_type=intra":{"composition=MPIDI_Bcast_alpha":{}}}}"#;
    let path = folder.join("libmpi.so");
    std::fs::write(&path, format!("\x7fELF\0{device}\0{}\0", default_tree())).unwrap();
    path
}
