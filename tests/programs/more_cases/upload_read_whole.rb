# One upload reads its whole file into a single String. When that dies, its memory goes back to the system.
# After fog/fog-backblaze#22.
require_relative "../cases/serve"
class Storage
  def put(path, size)
    body = File.binread(path, size) # the cause
    File.open(File::NULL, "w") do |socket|
      0.step(size - 10_001, 10_000) { |at| socket.write(serve(at), body.byteslice(at, 10_000)) }
    end
  end
end
20_000.times { |i| serve(i) }
Thread.new { Storage.new.put("/dev/zero", 120_000_000) }.join
GC.start
20_000.times { |i| serve(i) }
