# A leak: one order in ten is put in an audit trail that nobody empties. The rest is garbage at once.
# With the argument "fixed", the trail keeps only its newest orders.
#
#   heapreel record -o out -- ruby samples/leak.rb
#   heapreel gif out -o leak.gif --picker fate --event end_mark
#   heapreel report out

# Under `heapreel record`, a marker captions the film from here on.
def caption(text)
  require "heapreel"
  Heapreel.mark(text)
rescue LoadError
  nil
end

Order = Struct.new(:number, :customer)
FIXED = ARGV.include?("fixed")

# Takes orders, and remembers some of them.
class Shop
  def initialize
    @audit_trail = []
  end

  def take(number)
    order = Order.new(number, "customer #{number % 997}")
    @audit_trail << order if (number % 10).zero?
    @audit_trail.shift if FIXED && @audit_trail.size > 200
  end
end

shop = Shop.new
caption FIXED ? "only the newest orders are kept" : "one order in ten is never let go"
8.times do |day|
  30_000.times { |number| shop.take((day * 30_000) + number) }
  GC.start
end
