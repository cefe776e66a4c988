GC.disable
before = GC.count
kept = Array.new(ENV["HEAPREEL_SOAK"] ? 600_000 : 150_000) { |i| "s#{i}" }
p GC.count - before
GC.enable
GC.start
p kept.size
