# Builds reports from large strings and keeps the last few: malloc, and not the slots, sets its collections off.
ROWS = Array.new(150_000) { |id| "row #{id}: #{"x" * (id % 40)}" }
recent = []
Integer(ENV.fetch("REPORTS", 12_000)).times do |number|
  report = ROWS[(number * 37) % 140_000, 400].join("\n") * 8
  recent << report.upcase(:ascii).byteslice(0, 2000).dup
  recent.shift if recent.size > 200
end
