# frozen_string_literal: true

# Builds the gem for this machine's platform, and the pure-Ruby one for JRuby:
#
#   ruby gem/build.rb target/release/heapreel pkg

require "fileutils"
require "open3"
require "rubygems/package"
require "tmpdir"

PROJECT = File.expand_path("..", __dir__)

def run(*command)
  output, status = Open3.capture2e(*command)
  status.success? ? output : abort(output)
end

# The recorder and the Ruby files come out of the binary, so they cannot be of another build.
def unpack(binary, scratch)
  run({ "XDG_CACHE_HOME" => scratch }, binary, "record", "-o", File.join(scratch, "out"), "--", binary, "--version")
  folder = Dir["heapreel/*", base: scratch].first or abort "#{binary} unpacked no recorder into #{scratch}"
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

abort "usage: ruby gem/build.rb HEAPREEL_BINARY OUTPUT_FOLDER" unless ARGV.size == 2
binary, output = ARGV.map { |path| File.absolute_path(path) }
abort "#{binary} is no program; build it with `cargo build --release`" unless File.executable?(binary)
version = run(binary, "--version").split.last
FileUtils.mkdir_p(output)

Dir.mktmpdir do |scratch|
  library = unpack(binary, scratch)
  # Only `heapreel record` has a use for the boot and entry files.
  ruby = files(library, "**/*", into: "lib/").reject { |name, _| name.match?(%r{\Alib/heapreel/(boot|entries)\b}) }
  native = ruby.merge(files(PROJECT, "{LICENSE,README.md,docs/**/*.md,sig/**/*}"), files(__dir__, "exe/*"),
                      "libexec/heapreel" => binary)
  build(native, output, version:, platform: Gem::Platform.local)

  java = native.select { |name, _| name.match?(%r{\A(LICENSE|(lib|sig|docs/reference)/profiler)}) }
  build(java, output, version:, platform: "java", required_ruby_version: ">= 2.6",
                      description: "heapreel's GC, memory and allocation profilers for JRuby.")
end
