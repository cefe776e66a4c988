Item = Struct.new(:name, :size_hint)
kept = Array.new(35_000) { |i| (i % 9 == 1 ? Class.new(Item) : Item).new("x" * (i % 200), i) }
3.times do |round|
  kept = kept.select.with_index { |_, i| (i % 3) != round }
  GC.compact
  kept.concat(Array.new(5000) { |i| Item.new("late", i) })
end
p kept.sum(&:size_hint)
