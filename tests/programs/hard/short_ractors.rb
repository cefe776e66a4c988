result = Ractor.method_defined?(:value) ? :value : :take
p(Array.new(200) { |n| Ractor.new(n) { |number| Array.new(500) { "r#{number}" }.size }.public_send(result) }.sum)
p Array.new(200_000) { |i| [i] }.size
3.times { GC.start }
