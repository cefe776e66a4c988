# frozen_string_literal: true

# Makes the pictures of the README and the manual from the samples, and their verdict from the Rails example.
# `make assets` runs it.
require "fileutils"
require "rbconfig"
require "tmpdir"

ROOT = File.expand_path("..", __dir__)
HEAPREEL = File.expand_path(ARGV.fetch(0))

def picture(name) = File.join(ROOT, "assets/pictures", name)
def heapreel(*words) = system(HEAPREEL, *words, exception: true)
def record(out, flags, *program) = heapreel("record", "-o", out, "--no-frames", *flags, "--", RbConfig.ruby, *program)

FileUtils.mkdir_p(picture(""))
Dir.mktmpdir do |scratch|
  # From a copy, so that the paths in the verdict are short and relative.
  FileUtils.cp_r(File.join(ROOT, "samples"), scratch)
  Dir.chdir(scratch) do
    record("fragmented", [], "samples/fragmentation.rb")
    heapreel("gif", "fragmented", "--class", "Record", "--fps", "3", "-o", picture("fragmentation.gif"))

    record("leak", [], "samples/leak.rb")
    record("fixed", [], "samples/leak.rb", "fixed")
    heapreel("gif", "leak", "--picker", "fate", "--event", "end_mark", "-o", picture("heap.gif"))
    heapreel("compare", "leak", "fixed", "--picker", "fate", "--event", "end_mark", "-o", picture("compare.gif"))

    record("arenas", %w[--malloc], "samples/arenas.rb")
    heapreel("gif", "arenas", "--picker", "memory", "--fps", "1", "-o", picture("memory.gif"))

    record("forked", %w[--malloc], "samples/fork.rb")
    heapreel("gif", "forked", "--picker", "shared", "--fps", "2", "-o", picture("shared.gif"))

    record("out", %w[--diagnose], "samples/leak.rb")
    heapreel("view", "out", "--picker", "class,birth")
    system("node", File.join(ROOT, "tests/viewer/screenshot.js"), "out/viewer.html#light=finding:1",
           picture("viewer.png"), "1440x900", exception: true)
  end
end

Dir.mktmpdir do |scratch|
  FileUtils.cp(File.join(ROOT, "tests/programs/shop.rb"), scratch)
  Dir.chdir(scratch) do
    # Debian packages Rails for its own Ruby.
    heapreel("record", "-o", "out", "--no-frames", "--diagnose", "--", "/usr/bin/ruby", "shop.rb")
    heapreel("gif", "out", "--cause", "1", "-o", picture("cause.gif"))
    report = IO.popen([HEAPREEL, "report", "out"], encoding: "UTF-8", &:read)
    verdict = report[/^Verdict\n.*?^  Leak, .*?^ +\$ [^\n]*\n/m] or abort "the verdict names no leak:\n#{report}"
    %w[README.md docs/guides/process-grows.md].each do |name|
      page = File.join(ROOT, name)
      File.write(page, File.read(page, encoding: "UTF-8").sub(/^Verdict\n.*?(?=^```)/m) { verdict })
    end
  end
end
