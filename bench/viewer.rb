# frozen_string_literal: true

require "json"
require_relative "harness"

# The viewer of a million slots: its size, its first frame and its steps, in headless Chromium without a GPU.
module ViewerBench
  module_function

  def writing(ruby, workload)
    Bench.run(Bench::HEAPREEL, "record", "-o", "out", "--no-frames", "--sites", "--", ruby, workload)
    costs = Bench.interleave({ plain: [ruby, workload], view: [Bench::HEAPREEL, "view", "out"] })
    Bench.report("writing the file / plain run", Bench.ratio(costs, :view, :plain))
    Bench.report("size, MB", File.size("out/viewer.html") / 1e6, ..25)
  end

  def browse
    Bench.run("node", File.join(__dir__, "viewer.js"), "out/viewer.html")
    JSON.parse(File.read("stdout.txt"))
  end

  def contents(run)
    Bench.report("pickers held", run["pickers"], 7..)
    Bench.report("cycles held", (run["frames"] - 2) / 3, 20..)
  end

  # Each figure is the median over the runs.
  def speed(runs)
    over_runs = ->(&figure) { Bench.median(runs.map(&figure)) }
    Bench.report("first frame, s", over_runs.call { |run| run["first"] / 1e3 }, ..2)
    Bench.report("median step, ms", over_runs.call { |run| Bench.median(run["steps"]) }, ..50)
    Bench.report("slowest step, ms", over_runs.call { |run| run["steps"].max }, ..50)
    Bench.report("slowest jump, ms", over_runs.call { |run| run["jumps"].max })
  end
end

Bench.rubies("3.4").each do |version, ruby|
  Bench.section("The viewer of rexml with sites, Ruby #{version}") do
    ViewerBench.writing(ruby, Bench::WORKLOADS.fetch("rexml"))
    runs = Array.new(Bench::RUNS) { ViewerBench.browse }
    ViewerBench.contents(runs.first)
    ViewerBench.speed(runs)
  end
end
