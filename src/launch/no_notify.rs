//! Stands for the relay to systemd on the systems that have no systemd.

pub enum Relay {}

impl Relay {
    pub fn open(_: &mut std::process::Command) -> anyhow::Result<Option<Relay>> {
        Ok(None)
    }

    pub fn during<T>(self, _: libc::pid_t, _: impl FnOnce() -> T) -> T {
        match self {}
    }
}
