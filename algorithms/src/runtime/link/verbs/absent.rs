//! Stands in for the verbs transport in a build without it.

use socket2::Socket;

use super::PeerLink;
use crate::runtime::error::{Cause, Error};

pub enum VerbsDevice {}

impl VerbsDevice {
    pub fn open() -> Result<Self, Error> {
        Err(Cause::Verbs {
            cause: "this program was built without them".into(),
            remedy: "build it with `--features verbs`, which needs libibverbs-dev, cmake and \
                     libclang-dev",
        }
        .into())
    }

    pub fn link(&self, _: Socket) -> Result<Box<dyn PeerLink>, Error> {
        match *self {}
    }
}
