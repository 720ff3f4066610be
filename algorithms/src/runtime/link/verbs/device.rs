//! Finds an RDMA device, or says why none will do.

use std::net::Ipv6Addr;
use std::{fs, io};

use ibverbs::{Context, GidEntry, ProtectionDomain, ibv_gid_type};
use nix::sys::resource::{Resource, getrlimit};
use socket2::Socket;

use super::VerbsLink;
use super::queue::{NewQueue, REGION};
use crate::runtime::error::{Cause, Error};
use crate::runtime::link::PeerLink;
use crate::runtime::options::variable;

const DEVICE: &str = "COLLTUNE_VERBS_DEVICE";
const GID: &str = "COLLTUNE_VERBS_GID";
const INFINIBAND: ibv_gid_type = 0;
const ROCE_V2: ibv_gid_type = 2;

/// The first port of an adapter. It stays open until the process ends.
pub struct VerbsDevice {
    pub(super) context: &'static Context,
    pub(super) domain: &'static ProtectionDomain<'static>,
    /// `None` on InfiniBand, which addresses by LID.
    pub(super) gid: Option<u32>,
}

fn unusable(cause: String, remedy: &'static str) -> Error {
    Cause::Verbs { cause, remedy }.into()
}

/// Explains the failure of a call that sets a connection up.
pub(super) fn refusal(error: io::Error) -> Error {
    let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(u64::MAX, |(soft, _)| soft);
    if limit != u64::MAX && matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM)) {
        let cause = format!(
            "the locked-memory limit of {} KiB is too low, as each peer takes {} KiB",
            limit >> 10,
            REGION >> 10
        );
        let remedy =
            "raise it with `ulimit -l unlimited`, and for slurmd with LimitMEMLOCK=infinity";
        return unusable(cause, remedy);
    }
    unusable(
        format!("the device refused to set up a connection: {error}"),
        "choose the device with COLLTUNE_VERBS_DEVICE, and its address with COLLTUNE_VERBS_GID",
    )
}

/// A fact about a device's first port, such as `4: ACTIVE` or `100 Gb/sec (4X EDR)`.
fn port_fact(device: &str, fact: &str) -> String {
    let path = format!("/sys/class/infiniband/{device}/ports/1/{fact}");
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

fn rate(device: &str) -> f64 {
    let rate = port_fact(device, "rate");
    (rate.split(' ').next().and_then(|n| n.parse().ok())).unwrap_or(0.0)
}

/// Opens the fastest device whose port is up.
fn open_context() -> Result<Context, Error> {
    let wanted: Option<String> = variable(DEVICE, "a device's name")?;
    // A kernel without RDMA gives an error, not an empty list.
    let list = ibverbs::devices().ok();
    let mut devices: Vec<_> = (list.iter().flatten())
        .filter_map(|device| Some((device.name()?.to_string_lossy(), device)))
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        .collect();
    devices.sort_by(|(a, _), (b, _)| rate(b).total_cmp(&rate(a)));
    let mut failure = None;
    for (name, device) in devices {
        let state = port_fact(&name, "state");
        let fault = match device.open() {
            Ok(context) => return Ok(context),
            Err(error) if state.ends_with("ACTIVE") => unusable(
                format!("{name} does not open: {error}"),
                "check this user's access to /dev/infiniband",
            ),
            Err(_) => unusable(
                format!("port 1 of {name} is down (state {state}), and no other port can be used"),
                "check its cable and link, and on InfiniBand the subnet manager",
            ),
        };
        failure.get_or_insert(fault);
    }
    Err(failure.unwrap_or_else(|| {
        let called = wanted.map(|name| format!(" called {name}"));
        unusable(
            format!("this node has no RDMA device{}", called.unwrap_or_default()),
            "see that `ibv_devices` lists one (it needs the package ibverbs-providers), or use TCP",
        )
    }))
}

/// On RoCE, prefers what routers pass: version 2 with an IPv4 address.
fn choose_gid(table: &[GidEntry]) -> Result<Option<u32>, Error> {
    // The crate finds an entry by its position, so those after a gap are out of reach.
    let reachable = (0..)
        .zip(table)
        .filter(|(at, entry)| entry.gid_index == *at);
    let mut entries = reachable
        .map(|(_, entry)| entry)
        .filter(|entry| entry.port_num == 1);
    if let Some(wanted) = variable::<u32>(GID, "a GID's index")? {
        return match entries.any(|entry| entry.gid_index == wanted) {
            true => Ok(Some(wanted)),
            false => Err(unusable(
                format!("the device has no usable GID {wanted}"),
                "set COLLTUNE_VERBS_GID to an index that `ibv_devinfo -v` lists, or unset it",
            )),
        };
    }
    let roce = entries.filter(|entry| entry.gid_type != INFINIBAND);
    let best = roce.min_by_key(|entry| {
        let gid =
            u128::from(entry.gid.subnet_prefix()) << 64 | u128::from(entry.gid.interface_id());
        let ip = Ipv6Addr::from(gid);
        let first_version = entry.gid_type != ROCE_V2;
        (
            first_version,
            ip.to_ipv4_mapped().is_none(),
            ip.is_unicast_link_local(),
        )
    });
    Ok(best.map(|entry| entry.gid_index))
}

impl VerbsDevice {
    pub fn open() -> Result<Self, Error> {
        let context = &*Box::leak(Box::new(open_context()?));
        let device = Self {
            context,
            domain: Box::leak(Box::new(context.alloc_pd().map_err(refusal)?)),
            gid: choose_gid(context.gid_table())?,
        };
        // A limit that allows no connection at all should stop the job at its start.
        NewQueue::new(&device).map_err(refusal)?;
        Ok(device)
    }

    pub fn link(&self, socket: Socket) -> Result<Box<dyn PeerLink>, Error> {
        let new_queue = NewQueue::new(self).map_err(refusal)?;
        Ok(Box::new(VerbsLink::new(socket, new_queue)))
    }
}
