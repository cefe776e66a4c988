//! The flags of `heapreel record` that switch probes on.

#[derive(Debug, clap::Args)]
pub struct Probes {}

impl Probes {
    /// The probes' names and the pattern of methods, as the recorder takes them.
    pub fn settings(&self) -> anyhow::Result<(Vec<String>, Option<String>)> {
        Ok(Default::default())
    }
}
