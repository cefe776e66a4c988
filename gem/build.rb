# frozen_string_literal: true

# Builds the gem for this machine's platform, and the pure-Ruby one for JRuby:
#
#   ruby gem/build.rb target/release/heapreel pkg
#
# With `--glibc 2.17` the gem is for the binary's processor on any glibc from that one on, which is checked. Words
# after `--` are put before the binary to run it, such as an emulator's.

require "fileutils"
require "open3"
require "optparse"
require "rubygems/package"
require "tmpdir"
require_relative "floor"

PROJECT = File.expand_path("..", __dir__)

def run(*command)
  output, status = Open3.capture2e(*command)
  status.success? ? output : abort(output)
end

# The recorder and the Ruby files come out of the binary, so they cannot be of another build.
def unpack(command, scratch)
  run({ "XDG_CACHE_HOME" => scratch }, *command, "record", "-o", File.join(scratch, "out"), "--", "true")
  folder = Dir["heapreel/*", base: scratch].first or abort "#{command.last} unpacked no recorder into #{scratch}"
  File.join(scratch, folder)
end

# Maps the files under `root` that match to their names in a gem.
def files(root, pattern, into: "")
  Dir[pattern, base: root].to_h { |name| [into + name, File.join(root, name)] }.select { |_, path| File.file?(path) }
end

def build(contents, output, **attributes)
  Dir.mktmpdir do |stage|
    contents.each do |name, source|
      FileUtils.mkdir_p(File.join(stage, File.dirname(name)))
      FileUtils.install(source, File.join(stage, name), mode: name.match?(%r{\A(exe|libexec)/|\.so\z}) ? 0o755 : 0o644)
    end
    Dir.chdir(stage) do
      spec = Gem::Specification.load(File.join(PROJECT, "gem/heapreel.gemspec")).dup
      spec.files = contents.keys
      spec.executables = Dir["*", base: "exe"]
      attributes.each { |name, value| spec.public_send("#{name}=", value) }
      gem = Gem::DefaultUserInteraction.use_ui(Gem::SilentUI.new) { Gem::Package.build(spec) }
      FileUtils.mv(gem, File.join(output, ".#{gem}"))
      File.rename(File.join(output, ".#{gem}"), File.join(output, gem))
      puts File.join(output, gem)
    end
  end
end

# A platform cannot name a version of glibc, so the gem says what it needs, and `glibc.rb` refuses an older one.
def note_glibc(glibc, library)
  File.write(File.join(library, "heapreel/glibc.txt"), glibc.to_s)
  { requirements: ["glibc #{glibc} or later"], metadata: { "glibc" => glibc.to_s } }
end

floor = nil
parser = OptionParser.new("usage: ruby gem/build.rb [--glibc VERSION] HEAPREEL_BINARY OUTPUT_FOLDER [-- RUNNER...]")
parser.on("--glibc VERSION", /\A\d+\.\d+\z/) { |version| floor = Floor.new(version) }
begin
  parser.parse!
rescue OptionParser::ParseError => e
  abort "#{e.message}\n#{parser.banner}"
end
abort parser.banner if ARGV.size < 2
binary, output = ARGV.shift(2).map { |path| File.absolute_path(path) }
command = [*ARGV, binary]
abort "#{binary} is no program; build it with `cargo build --release`" unless File.executable?(binary)
floor&.check([binary])
version = run(*command, "--version").split.last
FileUtils.mkdir_p(output)

Dir.mktmpdir do |scratch|
  library = unpack(command, scratch)
  compiled = [binary, *files(library, "**/*.so").values]
  floor&.check(compiled)
  # From a String, RubyGems before 3.3.22 would drop the "gnu".
  platform = floor ? Gem::Platform.new([Elf.read(binary).processor, "linux", "gnu"]) : Gem::Platform.local
  glibc = compiled.filter_map { |path| Elf.read(path)&.glibc }.max
  needs = glibc ? note_glibc(glibc, library) : {}

  # Only the command has a use for the boot, entry and measuring files.
  ruby = files(library, "**/*", into: "lib/")
         .reject { |name, _| name.match?(%r{\Alib/heapreel/(boot|entries|measure)\b}) }
  native = ruby.merge(files(PROJECT, "{LICENSE,README.md,docs/**/*.md,sig/**/*}"), files(__dir__, "{exe,lib}/**/*"),
                      "libexec/heapreel" => binary)
  build(native, output, version:, platform:, **needs)
  warn "That gem needs glibc #{glibc} or later. `make dist` builds gems for older systems." if glibc && !floor

  java = native.select { |name, _| name.match?(%r{\A(LICENSE|(lib|sig|docs/reference)/profiler)}) }
  build(java, output, version:, platform: "java", required_ruby_version: ">= 2.6",
                      description: "heapreel's GC, memory and allocation profilers for JRuby.")
end
