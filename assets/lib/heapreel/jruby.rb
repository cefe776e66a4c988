# frozen_string_literal: true

# Starts the probes on JRuby. They are written in Java, so that they add no frame to a backtrace and run no Ruby
# code, and are compiled here against the JRuby that is running. This file keeps to Ruby 2.6, and defines nothing.
control = File.join(ENV.fetch("HEAPREEL_DIR"), ".heapreel")
if File.size?(File.join(control, "requests"))
  raise NotImplementedError, "a recording of jruby cannot be paused or started later"
end

compiler = Java::JavaxTools::ToolProvider.getSystemJavaCompiler
raise NotImplementedError, "probes on jruby need Java's compiler, so run it on a JDK" unless compiler

runtime = Java::OrgJruby::Ruby.java_class
jar = runtime.getResource("Ruby.class").toString[/\Ajar:(file:.*?)!/, 1]
raise NotImplementedError, "probes need a jruby that runs from its jar file" unless jar

classes = File.join(control, "classes-#{Process.pid}")
Dir.mkdir(classes, 0o700)
begin
  sources = Dir.children("#{__dir__}/jruby").grep(/\.java\z/).map { |name| "#{__dir__}/jruby/#{name}" }
  class_path = Java::JavaIo::File.new(Java::JavaNet::URI.new(jar)).getPath
  messages = Java::JavaIo::ByteArrayOutputStream.new
  options = ["-proc:none", "-nowarn", "-cp", class_path, "-d", classes]
  unless compiler.run(nil, messages, messages, *options, *sources).zero?
    raise NotImplementedError,
          "the probes do not compile for jruby #{JRUBY_VERSION}: #{messages.toString[/error: (.*)/, 1]}"
  end

  loader = Java::JavaNet::URLClassLoader.new([Java::JavaIo::File.new(classes).toURI.toURL].to_java(Java::JavaNet::URL),
                                             runtime.getClassLoader)
  # All are loaded now, as their files are about to go.
  Dir.children(classes).each { |name| loader.loadClass(name.delete_suffix(".class")) }
  settings = { "control" => control, "pid" => Process.pid.to_s, "parent" => Process.ppid.to_s }
  ENV.each { |name, value| settings[name] = value if name.start_with?("HEAPREEL_") }
  failure = loader.loadClass("Probes").getConstructors[0].newInstance.start(self, settings)
  raise NotImplementedError, failure if failure
ensure
  Dir.children(classes).each { |name| File.delete(File.join(classes, name)) }
  Dir.rmdir(classes)
end
