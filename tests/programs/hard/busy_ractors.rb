# An Enumerator is allocated first and filled in later, so it shows a collection that comes in between.
ractors = Array.new(3) { |n| Ractor.new(n) { |number| 150_000.times.sum { |i| "#{number}-#{i.times.size}".size } } }
here = 150_000.times.sum { |i| [i].size }
p here, ractors.map(&(Ractor.method_defined?(:value) ? :value : :take))
3.times { GC.start }
