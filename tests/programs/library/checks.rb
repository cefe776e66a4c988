# What the library's test programs share. A failed check ends the program; the last line says that all ran.

def check(name, &)
  puts name
  folder = name.gsub(/\W+/, "-")
  Dir.mkdir(folder)
  Dir.chdir(folder, &)
end

def assert(truth, about = nil) = truth || raise("not true: #{about.inspect}")

def same(expected, found) = expected == found || raise("expected #{expected.inspect}, found #{found.inspect}")

def raises(kind, words = "")
  yield
rescue kind => e
  assert e.instance_of?(kind) && e.message.include?(words), e
else
  raise "no #{kind} was raised"
end

def in_child
  pid = fork do
    yield
    exit
  end
  assert Process.wait2(pid).last.success?
  pid
end

def churn(objects = 200_000) = objects.times { Object.new }

$stdout.sync = true
