//! colltune on real MPI libraries, judged by C programs that know nothing of it.

#[path = "../common/mod.rs"]
mod common;
mod rig;

/// Makes one ignored test for each of these libraries, from a function that takes one.
macro_rules! on_each {
    ($test:ident: $($library:ident)+) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs the MPI libraries and a C compiler"]
                fn $library() {
                    super::$test(crate::rig::Rig::$library());
                }
            )+
        }
    };
}

mod checker;
mod faults;
mod guard;
mod hazards;
mod obeyed;
mod preload;
mod profile;
mod releases;
mod safety;
mod switches;
mod tune;
