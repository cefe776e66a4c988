# frozen_string_literal: true

require_relative "harness"

# The wall time of `heapreel report` over that of the plain run it is about, without and with sites.
Bench.section("Report") do
  Bench.rubies("3.1", "3.4", "4.0").each do |version, ruby|
    Bench::WORKLOADS.each do |name, workload|
      recordings = { "report" => [], "report with sites" => ["--sites"] }
      commands = recordings.to_h do |what, flags|
        Bench.run(Bench::HEAPREEL, "record", "-o", what, "--force", "--no-frames", "--final-gc", *flags, "--", ruby,
                  workload)
        [what, [Bench::HEAPREEL, "report", what]]
      end
      costs = Bench.interleave({ plain: [ruby, workload], **commands })
      recordings.each_key do |what|
        Bench.report("#{what}, #{name}, Ruby #{version}", Bench.ratio(costs, what, :plain), ..0.33)
      end
    end
  end
end

# The peak RSS of a report on a run ten times as long, with a heap of the same size.
Bench.section("Report's memory") do
  ruby = Bench.rubies("3.4").values.first
  commands = { short: 2_000_000, long: 20_000_000 }.to_h do |length, objects|
    program = "kept = []; #{objects}.times { |i| kept[i % 200_000] = i.to_s }"
    Bench.run(Bench::HEAPREEL, "record", "-o", length.to_s, "--no-frames", "--final-gc", "--", ruby, "-e", program)
    [length, [Bench::HEAPREEL, "report", length.to_s]]
  end
  Bench.report("peak RSS, ten times the run", Bench.ratio(Bench.interleave(commands), :long, :short, :rss), ..1.5)
end

# The peak RSS of a report with a graph, over that of the program when it is not recorded.
Bench.section("Report on 20 million objects") do
  program = [Bench.rubies("3.4").values.first, "-e", "$kept = Array.new(20_000_000) { Object.new }"]
  plain = Bench.run(*program)
  %w[--holders --diagnose].each do |flag|
    Bench.run(*Bench.record(flag), *program)
    cost = Bench.run(Bench::HEAPREEL, "report", "out")
    Bench.report("peak RSS over the program's, #{flag}", cost.rss.fdiv(plain.rss), ..1, "#{cost.wall.round} s")
  end
end

# The CPU time of a report with four times as many leaking classes, each with a holder of its own.
Bench.section("Report on 100,000 leaking classes") do
  ruby = Bench.rubies("3.4").values.first
  %w[--final-gc --holders].each do |flag|
    commands = { few: 25_000, many: 100_000 }.to_h do |size, classes|
      program = "lists = Array.new(#{classes}) { |i| [Object.const_set(:\"C\#{i}\", Class.new), []] }; GC.start
        24.times { lists.each { |kind, list| list << kind.new; 8.times { [] } }; GC.start(full_mark: false) }"
      Bench.run(*Bench.record(flag, folder: size.to_s), ruby, "-e", program)
      [size, [Bench::HEAPREEL, "report", size.to_s]]
    end
    costs = Bench.interleave(commands, runs: [Bench::RUNS, 3].min)
    seconds = "#{costs[:many].first.cpu.round(1)} s"
    Bench.report("four times the classes, #{flag}", Bench.ratio(costs, :many, :few, :cpu), ..6, seconds)
  end
end
