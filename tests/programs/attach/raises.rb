# frozen_string_literal: true

# One thread raises in the main one again and again, until the file `done` appears. It prints how many were lost.
$stdout.sync = true
class Poke < StandardError; end

main = Thread.current
ready = Queue.new
sent = caught = 0
poker = Thread.new do
  until File.exist?("done")
    ready.pop
    sent += 1
    main.raise(Poke)
  end
end
puts "ready"
while poker.alive?
  begin
    ready << true
    # If an exception is swallowed, the other thread waits and this one spins, until the test's deadline.
    Thread.pass while poker.alive?
  rescue Poke
    caught += 1
  end
end
puts "lost #{sent - caught} of #{sent.positive? ? "some" : "none"}"
