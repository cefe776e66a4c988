# A steadily growing old generation has major cycles that mark and sweep in steps.
kept = []
states = {}
400_000.times do |i|
  kept << [i.to_s] if i.even?
  kept[rand(kept.size)] = "x" * (i % 300)
  states[GC.latest_gc_info(:state)] = true if (i % 50).zero?
end
p states.keys.sort
