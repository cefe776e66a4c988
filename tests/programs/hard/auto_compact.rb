GC.auto_compact = true
kept = Array.new(40_000)
300_000.times do |i|
  kept[i * 7919 % kept.size] = ["v#{i}", i]
  GC.start(immediate_sweep: false) if (i % 60_000).zero?
end
p kept.sum(&:last), GC.stat(:compact_count).positive?
