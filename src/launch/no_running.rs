//! Stands in for `running` on the systems and processors that it does not know.

use std::time::Instant;

use anyhow::{Result, bail};

use crate::reel::Recording;

pub enum Target {}
pub enum Link {}

impl Target {
    pub fn inspect(_: u32) -> Result<Target> {
        bail!("attach works only on Linux with an x86-64 processor; start the program with `heapreel record`")
    }

    pub fn pid(&self) -> u32 {
        match *self {}
    }

    pub fn attach(&self, _: impl FnOnce(Link)) -> Result<()> {
        match *self {}
    }
}

impl Link {
    pub fn serve(self, _: &Recording, _: &str, _: impl FnMut(String)) {}
}

pub fn wake(_: u32, _: Instant) -> Result<()> {
    bail!("a process can be woken only on Linux with an x86-64 processor")
}
