//! What a stack tells of the code behind an allocation: its gem, the application's line, and the entry point.
//! `docs/reference/report.md` states the rules.

use rustc_hash::FxHashSet;

use crate::reel::wire::sites::Frame;
use crate::replay::{FrameId, Reel, SiteId, Sites};

/// Stand in for a gem's name.
pub const APPLICATION: &str = "(application)";
pub const RUBY: &str = "(ruby)";

/// The gems whose code calls a Rack application, by the beginning of their names.
const RACK_CALLERS: [&str; 7] = ["rack", "puma", "unicorn", "pitchfork", "thin", "passenger", "protocol-rack"];
/// How the methods end in which they do. From others, they load the application and its configuration.
const SERVING: [&str; 5] = ["call", "request", "service", "process_client", "process"];
/// Under these, a `call` in the application is a middleware's.
const WEB_FRAMEWORKS: [&str; 3] = ["railties", "actionpack", "sinatra"];

/// Whose code a file is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Owner<'a> {
    Application,
    Gem(&'a str),
    /// Ruby's own library, and the commands that came with it.
    Ruby,
    Eval,
}

/// What a frame's method says about entry points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Rails calls an action from it.
    SendsAction,
    RunsRoute,
    RunsTask,
    OfController,
    Perform,
    Other,
}

/// Answers for any stack of one reel. It looks at each frame's text only once, so keep it for many stacks.
pub struct Origins<'a> {
    sites: &'a Sites,
    frames: Vec<(Owner<'a>, Role)>,
}

impl<'a> Origins<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        Origins::of_sites(&reel.sites)
    }

    fn of_sites(sites: &'a Sites) -> Self {
        let stubs = stubs(sites);
        let owner = |file: &'a str| if stubs.contains(file) { Owner::Ruby } else { owner(file) };
        Origins { sites, frames: sites.frames.iter().map(|frame| (owner(&frame.file), role(&frame.method))).collect() }
    }

    /// The gem of the innermost line outside any `eval`, or [`APPLICATION`] or [`RUBY`].
    pub fn gem(&self, site: SiteId) -> &'a str {
        match self.sites.stack(site).iter().map(|&id| self.owner(id)).find(|&owner| owner != Owner::Eval) {
            Some(Owner::Gem(name)) => name,
            Some(Owner::Ruby) => RUBY,
            _ => APPLICATION,
        }
    }

    /// The innermost frame that is not in a gem, in Ruby's own library or in an `eval`.
    pub fn app(&self, site: SiteId) -> Option<FrameId> {
        self.sites.stack(site).iter().copied().find(|&id| self.is_app(id))
    }

    /// The controller action, job, route, Rake task or Rack application that the stack runs in.
    pub fn entry_point(&self, site: SiteId) -> Option<String> {
        let stack = self.sites.stack(site);
        let is = |at: usize, role: Role| self.frames[stack[at].0 as usize].1 == role;
        let is_app = |at: usize| self.is_app(stack[at]);
        let calling_gem = |at: usize| match self.owner(*stack.get(at + 1)?) {
            Owner::Gem(name) => Some(name),
            _ => None,
        };
        let inwards = || (0..stack.len()).rev();
        let inside = |role: Role| (0..(0..stack.len()).find(|&at| is(at, role)).unwrap_or(0)).rev();
        let own = |role: Role| inwards().filter(move |&at| is(at, role) && is_app(at));
        let frame = |at: usize| self.sites.frame(stack[at]);
        let rack_application = || {
            let in_framework = |&id| matches!(self.owner(id), Owner::Gem(name) if WEB_FRAMEWORKS.contains(&name));
            let is_called = |at| calling_gem(at).is_some_and(|gem| RACK_CALLERS.iter().any(|it| gem.starts_with(it)));
            let serves = |at: usize| SERVING.iter().any(|method| frame(at + 1).method.ends_with(method));
            let found = (0..stack.len()).find(|&at| is_app(at) && is_called(at) && serves(at));
            found.filter(|_| !stack.iter().any(in_framework))
        };

        let found = (inside(Role::SendsAction).find(|&at| is(at, Role::OfController) || is_app(at)))
            .or_else(|| own(Role::Perform).find(|&at| calling_gem(at).is_some()))
            .or_else(|| own(Role::OfController).next())
            .or_else(|| inside(Role::RunsRoute).find(|&at| is_app(at)));
        if let Some(at) = found {
            return Some(name(frame(at)));
        }
        let in_rake = |at: usize| self.owner(stack[at]) == Owner::Gem("rake");
        let task = inside(Role::RunsTask).find(|&at| !in_rake(at)).map(|at| format!("rake {}", line(frame(at))));
        task.or_else(|| rack_application().or_else(|| own(Role::Perform).next()).map(|at| name(frame(at))))
    }

    fn owner(&self, id: FrameId) -> Owner<'a> {
        self.frames[id.0 as usize].0
    }

    pub fn is_app(&self, id: FrameId) -> bool {
        self.owner(id) == Owner::Application
    }
}

/// The files that RubyGems or Bundler wrote to start a gem's command. Only what they call gives them away.
fn stubs(sites: &Sites) -> FxHashSet<&str> {
    let is_command = |frame: &Frame| matches!(frame.file.rsplit('/').nth(1), Some("exe" | "bin"));
    let is_started = |frame: &Frame| is_command(frame) && matches!(owner(&frame.file), Owner::Gem(_));
    let started: Vec<bool> = sites.frames.iter().map(is_started).collect();
    let calls = sites.stacks.iter().flat_map(|stack| stack.windows(2));
    let callers: FxHashSet<FrameId> = calls.filter(|call| started[call[0].0 as usize]).map(|call| call[1]).collect();
    let callers = callers.into_iter().map(|id| sites.frame(id));
    callers.filter(|frame| is_command(frame) && !is_started(frame)).map(|frame| frame.file.as_str()).collect()
}

/// An entry point's method; for a template its file, and for a block outside any method its line.
fn name(frame: &Frame) -> String {
    match frame.method.rsplit(['#', '.']).next() {
        Some(method) if method.starts_with('_') && !frame.file.ends_with(".rb") => frame.file.clone(),
        Some(method) if !method.is_empty() && !method.contains('<') => frame.method.clone(),
        _ => line(frame),
    }
}

fn line(frame: &Frame) -> String {
    format!("{}:{}", frame.file, frame.line)
}

fn role(method: &str) -> Role {
    match method.rsplit_once(['#', '.']).unwrap_or(("", method)) {
        (owner, "send_action") if owner.starts_with("ActionController::") => Role::SendsAction,
        ("Sinatra::Base", "route_eval") => Role::RunsRoute,
        ("Rake::Task", "execute") => Role::RunsTask,
        (_, "perform") => Role::Perform,
        (owner, name) if owner.ends_with("Controller") && method.contains('#') && !name.starts_with('_') => {
            Role::OfController
        }
        _ => Role::Other,
    }
}

fn owner(file: &str) -> Owner<'_> {
    // A parser that Racc has generated evaluates its code under the grammar's name.
    if file.starts_with("(eval") || file.ends_with(".y") {
        return Owner::Eval;
    }
    let parts: Vec<&str> = file.split('/').collect();
    let at = |index: usize| match parts[index..] {
        ["gems", folder, _, ..] => gem_name(folder).map(Owner::Gem),
        // Debian's packages of gems, and what `setup.rb` installs.
        ["vendor_ruby" | "site_ruby", abi, name, ..] if is_abi(abi) => Some(unpackaged(name)),
        ["vendor_ruby" | "site_ruby", name, ..] => Some(unpackaged(name)),
        ["ruby", abi, ..] | ["ruby", "gems", abi, ..] if is_abi(abi) => Some(Owner::Ruby),
        ["extensions", _, _, folder, _, ..] => gem_name(folder).map(Owner::Gem),
        ["specifications", .., name] if name.ends_with(".gemspec") => Some(Owner::Ruby),
        ["", "usr", "share", "ruby" | "rubygems", ..] | ["", "usr", "bin", _] => Some(Owner::Ruby),
        _ => None,
    };
    let found = (0..parts.len()).rev().find_map(at);
    found.unwrap_or(if file.starts_with("<internal:") { Owner::Ruby } else { Owner::Application })
}

/// Whether it is such as `3.4.0` or `3.5.0+0`.
fn is_abi(folder: &str) -> bool {
    let numbers: Vec<_> = folder.split('+').take(1).flat_map(|it| it.split('.')).map(str::parse::<u8>).collect();
    matches!(numbers[..], [Ok(_), Ok(_), Ok(0)])
}

fn unpackaged(name: &str) -> Owner<'_> {
    match name.trim_end_matches(".rb") {
        "rubygems" => Owner::Ruby,
        name => Owner::Gem(name),
    }
}

/// From `http-2-0.11.0`, `nokogiri-1.16.0-x86_64-linux`, or Bundler's checkout `rails-0a1b2c3d4e5f`.
fn gem_name(folder: &str) -> Option<&str> {
    let is_version = |rest: &str| rest.split_once('.').is_some_and(|(major, _)| major.parse::<u64>().is_ok());
    let is_commit = |rest: &str| rest.len() == 12 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut cuts = folder.match_indices('-').map(|(at, _)| (&folder[..at], &folder[at + 1..]));
    cuts.find(|(_, rest)| is_version(rest) || is_commit(rest)).map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_whose_code_it_is() {
        for (file, expected) in [
            ("/srv/vendor/bundle/ruby/3.3.0/gems/http-2-0.11.0/lib/http/2.rb", Owner::Gem("http-2")),
            ("/opt/lib/ruby/gems/3.4.0/gems/nokogiri-1.16.0-x86_64-linux/lib/a.rb", Owner::Gem("nokogiri")),
            ("/b/ruby/3.3.0/bundler/gems/rails-0a1b2c3d4e5f/actionpack/lib/a.rb", Owner::Gem("rails")),
            ("/usr/share/rubygems-integration/all/gems/rack-2.2.22/lib/rack.rb", Owner::Gem("rack")),
            ("/usr/lib/ruby/vendor_ruby/sqlite3/database.rb", Owner::Gem("sqlite3")),
            ("/usr/lib/x86_64-linux-gnu/ruby/vendor_ruby/3.1.0/puma.rb", Owner::Gem("puma")),
            ("/usr/lib/ruby/vendor_ruby/rubygems/version.rb", Owner::Ruby),
            ("/home/u/.rvm/rubies/ruby-3.3.6/lib/ruby/3.3.0/set.rb", Owner::Ruby),
            ("/var/lib/gems/3.1.0/extensions/x86_64-linux/3.1.0/oj-3.16.1/oj/oj.so", Owner::Gem("oj")),
            ("/var/lib/gems/3.1.0/specifications/oj-3.16.1.gemspec", Owner::Ruby),
            ("<internal:kernel>", Owner::Ruby),
            ("(eval at app.rb:3)", Owner::Eval),
            ("/srv/shop/gems/billing-api/lib/billing.rb", Owner::Application),
            ("/home/u/ruby/shop/app/models/gem.rb", Owner::Application),
            ("-e", Owner::Application),
        ] {
            assert_eq!(owner(file), expected, "{file}");
        }
    }

    #[test]
    fn the_stub_of_a_command_is_not_the_application() {
        let frame = |(file, line): (&str, u32)| Frame { file: file.into(), line, method: "<main>".into() };
        let mut sites = Sites::default();
        sites.frames = [("/gems/rake-13.0.6/exe/rake", 1), ("/opt/bin/rake", 9), ("/opt/bin/rake", 2), ("bin/own", 1)]
            .map(frame)
            .into();
        sites.stacks = vec![vec![FrameId(0), FrameId(1)], vec![FrameId(2)], vec![FrameId(3)]];
        let origins = Origins::of_sites(&sites);
        assert_eq!([0, 1, 2].map(|site| origins.app(SiteId(site))), [None, None, Some(FrameId(3))]);
    }

    /// Frames from the outermost, as `gem method`; the gem `app` is the application.
    fn entry_point(frames: &[&str]) -> Option<String> {
        let frame = |text: &&str| {
            let (gem, method) = text.split_once(' ').unwrap();
            let file = if gem == "app" { "app.rb".into() } else { format!("/gems/{gem}-1.0/lib/a.rb") };
            Frame { file, line: 7, method: method.into() }
        };
        let mut sites = Sites::default();
        sites.frames = frames.iter().map(frame).collect();
        sites.stacks = vec![(0..frames.len() as u32).rev().map(FrameId).collect()];
        Origins::of_sites(&sites).entry_point(SiteId(0))
    }

    #[test]
    fn the_entry_point_is_where_a_framework_calls_the_application() {
        let send = "actionpack ActionController::BasicImplicitRender#send_action";
        let (task, job) = ("rake Rake::Task#execute", "sidekiq Sidekiq::Processor#execute_job");
        for (frames, expected) in [
            (
                &["app AppController#around", send, "app ShopController#show", "app Mail#perform"][..],
                "ShopController#show",
            ),
            (
                &[send, "devise Devise::SessionsController#create", "app User#valid?"],
                "Devise::SessionsController#create",
            ),
            (&["app ShopController#authenticate", "app User.find"], "ShopController#authenticate"),
            (&[task, "app block in <top (required)>", job, "app Import#perform", "app Step#perform"], "Import#perform"),
            (&[task, task, "app block in <top (required)>", "app Step#perform"], "rake app.rb:7"),
            (
                &["sinatra Sinatra::Base#route_eval", "sinatra Sinatra::Base.compile!", "app block in <main>"],
                "app.rb:7",
            ),
            (&["puma Puma::Configuration::ConfigMiddleware#call", "app Hello#call", "app Step#call"], "Hello#call"),
            (&["railties Rails::Engine#call", "rack Rack::Head#call", "app Middleware#call"], ""),
            (&["rack Rack::Builder.new_from_string", "app block in <main>"], ""),
            (&["app <main>", "app Shop#price"], ""),
        ] {
            assert_eq!(entry_point(frames).unwrap_or_default(), expected, "{frames:?}");
        }
    }
}
