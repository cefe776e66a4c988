# An object changes its class while two reels are open, and only the one that begins a segment reads it again.
require "heapreel"

class MyList < Array; end

data = "\x04\bC:\vMyList".b + Marshal.dump(Array.new(200_000) { |number| "s#{number}" })[2..]
Heapreel.start("inner", frames: false, force: true, max_size: "1M")
KEPT = [Marshal.load(data)] # rubocop:disable Security/MarshalLoad, Style/MutableConstant
30.times do
  100_000.times { [+""] }
  GC.start(full_mark: false)
end
KEPT << MyList.new
GC.start
Heapreel.stop
puts :ok
