# frozen_string_literal: true

# Makes the pictures of the README and the manual, and the README's verdict, from the samples. `make assets` runs it.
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

    verdict = IO.popen([HEAPREEL, "report", "out"], encoding: "UTF-8", &:read)[/^Verdict\n.*?^ +\$ [^\n]*\n/m]
    readme = File.join(ROOT, "README.md")
    File.write(readme, File.read(readme, encoding: "UTF-8").sub(/^Verdict\n.*?(?=^```)/m) { verdict })
  end
end
