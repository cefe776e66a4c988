threads = Array.new(4) do |number|
  Thread.new do
    words = Enumerator.new { |out| 20_000.times { |i| out << "#{number}-#{i}" } }
    Array.new(20_000) { words.next.size.tap { Thread.pass if rand(2000).zero? } }.sum
  end
end
p threads.map(&:value)
