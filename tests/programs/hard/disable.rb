GC.disable
before = GC.count
kept = Array.new(600_000) { |i| "s#{i}" }
p GC.count - before
GC.enable
GC.start
p kept.size
