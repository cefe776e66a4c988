# Ractors allocate at the same time, so that Ruby 3.4 counts fewer allocations than it later frees.
Warning[:experimental] = false
ractors = Array.new(3) do
  Ractor.new do
    recent = []
    300_000.times { |number| recent[number % 1000] = [number.to_s, { number: }, Object.new] }
  end
end
ractors.each { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take }
3.times { GC.start }
puts :ok
