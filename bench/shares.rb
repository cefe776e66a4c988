# frozen_string_literal: true

require "json"
require_relative "harness"

# The recorder's share of a recorded run. It is far steadier than a ratio of two runs, but leaves out what a hook
# costs inside the VM, and the recorder's effect on the caches.
RUBIES = Bench.rubies(*ENV.fetch("VERSIONS", "3.4 4.0").split)
# As the kernel names a process.
COMMAND = File.basename(Bench::HEAPREEL)[0, 15]

# Percent of perf's samples in the recorder's library and the unwinder, and in the `heapreel` command.
def perf_shares
  lines = IO.popen(%w[perf report -i perf.data --stdio --sort comm,dso -t ,], err: File::NULL, &:readlines)
  rows = lines.grep_v(/^#|^\s*$/).map { |line| line.split(",").map(&:strip) }
  [->(_, library) { library.match?(/heapreel_recorder|libgcc_s/) }, ->(command, _) { command == COMMAND }]
    .map { |fits| rows.sum { |share, *names| fits.call(*names) ? share.to_f : 0 } }
end

# Percent of the run that the recorder spent inside collections, its system calls included.
def hook_share(cost)
  cycles = JSON.parse(IO.popen([Bench::HEAPREEL, "report", "out", "--json"], &:read))["gc"]["cycles"]
  cycles.sum { |cycle| cycle["recorder_ms"] } / 10 / cost.cpu
end

def report_shares(name, command)
  Bench.in_each_mode(command).each do |key, recorded|
    cost = Bench.run("perf", "record", "-q", "-e", "cpu-clock", "-F", "5000", "-o", "perf.data", "--", *recorded)
    library, command = perf_shares
    beside = format("the command %<command>.1f; in the GC hook, by its own clock, %<hook>.1f",
                    command:, hook: hook_share(cost))
    Bench.report("#{name}: #{Bench::MODES[key].first.first || "--no-frames"}", library, nil, beside)
  end
end

RUBIES.each do |version, ruby|
  Bench.section("Percent of a run in the recorder's code on Ruby #{version}, by perf") do
    Bench::WORKLOADS.each { |name, workload| report_shares(name, [ruby, workload]) }
  end
end
Bench.section("The same for Rails on Debian's Ruby") { report_shares("rails", Bench::RAILS) }
