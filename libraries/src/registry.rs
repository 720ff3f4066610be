//! The list of libraries. Nothing else outside a library's folder names one.

use crate::Library;

pub static LIBRARIES: &[&dyn Library] = &[
    &crate::openmpi::OpenMpi,
    &crate::mpich::Mpich,
    &crate::intel::IntelMpi,
    #[cfg(test)]
    &crate::made_up::MadeUp,
];
