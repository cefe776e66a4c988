kept = Array.new(200_000) { |i| [i.to_s] }
GC.start(immediate_mark: false, immediate_sweep: false)
p kept.size, GC.latest_gc_info(:state)
