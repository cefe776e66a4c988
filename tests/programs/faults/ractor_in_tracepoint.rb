# Ractors start and work inside a TracePoint's block, where Ruby neither fires other TracePoints nor removes hooks.
Warning[:experimental] = false

def work = 60.times { Array.new(3000) { "a" * 50 } }

def result(ractor) = ractor.respond_to?(:value) ? ractor.value : ractor.take

ractors = nil
lines = []
trace = TracePoint.new(:line) do |point|
  lines << point.lineno if point.path == __FILE__
  next if ractors

  ractors = Array.new(4) { Ractor.new { work } }
  work
  p result(ractors.last)
end
trace.enable do
  :first.itself
  :second.itself
end
work
# From 3.3 on a Ractor can switch TracePoints off, with heapreel or without.
p lines if RUBY_VERSION < "3.3"
p ractors.first(3).sum { result(_1) }, ractors.first.inspect[/\S+:\d+/]
