Item = Struct.new(:name, :size_hint)
kept = Array.new(60_000) { |i| i % 9 == 1 ? Class.new(Item).new("n#{i}", i) : Item.new("x" * (i % 200), i) if i < 9000 || i.odd? }
3.times do |round|
  kept = kept.select.with_index { |_, i| (i % 3) != round }
  GC.compact
  kept.concat(Array.new(5000) { |i| Item.new("late", i) })
end
p kept.compact.sum(&:size_hint)
