# Leaves freed memory of one shape. Prints the number of a cycle, and what malloc_trim returned just after it.

# Frees all buffers but one in `step`. A String with a capacity has a buffer of its own, however short it is.
def holes(count, size, step)
  all = Array.new(count) { String.new(capacity: size) << ("x" * size) }
  all.each_with_index { |text, i| text.clear unless (i % step).zero? }
end

def rss = File.read("/proc/self/smaps_rollup")[/^Rss: +(\d+)/, 1].to_i << 10

kept = case ARGV.first
       when "large", "trimmed" then holes(12_000, 4000, 200)
       # Chunks this small stay in fast bins, and are not joined until malloc_trim does it.
       when "small" then Thread.new { Leaky.leave_holes(100_000, 100) }.join
       when "threads" then Array.new(3) { Thread.new { holes(4000, 3500, 500).tap { sleep 0.05 } } }.map(&:value)
       when "pinned" then holes(30_000, 1000, 3)
       end
GC.start
Leaky.trim(0, 0) if ARGV.first == "trimmed"
rss
GC.start
cycle = GC.count
before = rss
Leaky.trim(0, 0)
puts cycle, [before - rss, 0].max
kept.itself
