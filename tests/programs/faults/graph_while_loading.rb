# A thread is inside `load` while the graph is taken, as a server is that a binstub started.
if Thread.current == Thread.main
  loader = Thread.new { load __FILE__ }
  Thread.pass until loader[:inside]
  puts :ok
else
  Thread.current[:inside] = true
  sleep
end
