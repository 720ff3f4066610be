//! Stands in for the verbs transport in a build without it.

use socket2::Socket;

use super::Link;
use crate::runtime::error::{Cause, Error};

pub enum Device {}

impl Device {
    pub fn open() -> Result<Self, Error> {
        Err(Cause::Verbs {
            cause: "this program was built without them".into(),
            remedy: "build it with `--features verbs`, which needs libibverbs-dev, cmake and \
                     libclang-dev",
        }
        .into())
    }

    pub fn link(&self, _: Socket) -> Result<Box<dyn Link>, Error> {
        match *self {}
    }
}
