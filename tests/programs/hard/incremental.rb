# A steadily growing old generation has major cycles that mark and sweep in steps.
least = ENV["HEAPREEL_SOAK"] ? 400_000 : 150_000
kept = []
states = {}
2_000_000.times do |i|
  kept << [i.to_s] if i.even?
  kept[rand(kept.size)] = "x" * (i % 300)
  states[GC.latest_gc_info(:state)] = true if (i % 50).zero?
  break if i >= least && states[:marking] && states[:sweeping]
end
abort "it saw only #{states.keys}" unless states[:marking] && states[:sweeping]
