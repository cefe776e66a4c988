# frozen_string_literal: true

require_relative "harness"

Bench.section "Probes and profilers: CPU time over that of a recording without them" do
  Bench.rubies("3.4").each do |version, ruby|
    record = [Bench::HEAPREEL, "record", "-o", "out", "--force", "--no-frames"]
    workload = Bench::WORKLOADS.fetch("rdoc")
    commands = { "none" => [*record, "--", ruby, workload] }
    ["gc,require,parse,raise", "create", "method --methods none", "method"].each do |flags|
      commands["--probes #{flags}"] = [*record, "--probes", *flags.split, "--", ruby, workload]
    end
    { "gc" => "GC", "memory" => "MemoryProfiler", "allocations" => "AllocationProfiler" }.each do |file, profiler|
      program = "require 'profiler/#{file}'; #{profiler}.enable_profiling; load ARGV.pop; #{profiler}.disable_profiling"
      commands["profiler/#{file}"] = [*record, "--", ruby, "-e", program, workload]
    end
    costs = Bench.together(commands)
    commands.keys.drop(1).each do |name|
      Bench.report("RDoc on #{version}, #{name}", Bench.ratio(costs, name, "none", :cpu))
    end
  end
end
