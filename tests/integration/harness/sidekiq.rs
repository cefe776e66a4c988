//! Debian's Sidekiq, with a Redis of the test's own.

use std::os::unix::net::UnixStream;

use super::base::{Running, Scratch, has, system_ruby_with, wait_until};

/// The one job runs a line of Ruby, and prints its value after `=> `.
const JOBS: &str = r#"
$stdout.sync = true
ENV["REDIS_URL"] = "unix://#{File.expand_path("redis.sock", __dir__)}"
Redis.silence_deprecations = true
class Job
  include Sidekiq::Worker
  def perform(code) = $stdout.write("=> #{eval(code)}\n")
end
"#;

/// A Redis that listens only on a socket in the scratch folder. It is killed when this is dropped.
pub struct JobQueue<'a> {
    scratch: &'a Scratch,
    _redis: Running,
}

impl<'a> JobQueue<'a> {
    /// Starts a Sidekiq for this queue, when it is run in the scratch folder.
    pub const SIDEKIQ: &'static [&'static str] =
        &["/usr/bin/ruby", "/usr/bin/sidekiq", "-r", "./jobs.rb", "-c", "2", "-e", "production"];

    /// Without Sidekiq or Redis, the test skips.
    #[track_caller]
    pub fn start(scratch: &'a Scratch) -> Option<JobQueue<'a>> {
        system_ruby_with(&["sidekiq"]).filter(|_| has("redis-server"))?;
        scratch.write("jobs.rb", JOBS);
        let flags = ["--port", "0", "--unixsocket", "redis.sock", "--save", ""];
        let redis = Running::start(&mut scratch.command("redis-server", &flags));
        wait_until("Redis to listen", || UnixStream::connect(scratch.path("redis.sock")).is_ok());
        Some(JobQueue { scratch, _redis: redis })
    }

    /// Has `sidekiq` run a line of Ruby as a job, and gives its value. That also waits for it to have started.
    #[track_caller]
    pub fn perform(&self, sidekiq: &mut Running, code: &str) -> String {
        let job = serde_json::json!({ "class": "Job", "args": [code], "queue": "default", "jid": "1", "retry": false });
        self.scratch.run("redis-cli", &["-s", "redis.sock", "lpush", "queue:default", &job.to_string()]).ok();
        sidekiq.await_line("=> ")
    }
}
