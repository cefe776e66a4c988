# frozen_string_literal: true

module Heapreel
  # Captures the reference graph for `record --holders`. The native recorder walks the heap; this finds
  # the names that C cannot ask for, those of local variables and of thread-locals.
  module Holders
    # The codes of `Via` in the reel's format.
    LOCAL = 5
    THREAD_LOCAL = 6
    THREAD_VARIABLE = 7
    THREAD = 10

    WITH_RACTORS = "the reference graph is not recorded, since other Ractors are still running"

    EACH = Core.take(Array.instance_method(:each))
    PUSH = Core.take(Array.instance_method(:push))
    CLEAR = Core.take(Array.instance_method(:clear))
    BINDING = Core.take(Proc.instance_method(:binding))
    LOCAL_NAMES = Core.take(Binding.instance_method(:local_variables))
    LOCAL_GET = Core.take(Binding.instance_method(:local_variable_get))
    KEYS = Core.take(Thread.instance_method(:keys))
    KEY_GET = Core.take(Thread.instance_method(:[]))
    VARIABLE_NAMES = Core.take(Thread.instance_method(:thread_variables))
    VARIABLE_GET = Core.take(Thread.instance_method(:thread_variable_get))
    THREADS = Core.take(Thread.method(:list))
    MAIN_THREAD = Core.take(Thread.method(:main))
    RACTORS = Core.take(Ractor.method(:count))

    class << self
      # Writes the graph into a session's reel.
      def capture(session)
        # Another Ractor would change its objects while they are read.
        return Native.say(WITH_RACTORS) unless RACTORS.call == 1

        # Four items each: the holder or false for a root, what is named, the name, and the object.
        notes = []
        EACH.bind_call(THREADS.call) { |thread| note_thread(notes, thread) }
        PUSH.bind_call(notes, false, THREAD, :main, MAIN_THREAD.call)
        note_all(notes, false, LOCAL, TOPLEVEL_BINDING, LOCAL_NAMES, LOCAL_GET)
        closures = Native.closures or return
        EACH.bind_call(closures) { |closure| note_closure(notes, closure) }
        # Else the graph would show this list as one of their holders.
        CLEAR.bind_call(closures)
        Native.write_graph(session, notes)
      end

      private

      def note_thread(notes, thread)
        PUSH.bind_call(notes, false, THREAD, :"", thread)
        note_all(notes, thread, THREAD_LOCAL, thread, KEYS, KEY_GET)
        note_all(notes, thread, THREAD_VARIABLE, thread, VARIABLE_NAMES, VARIABLE_GET)
      end

      def note_closure(notes, closure)
        note_all(notes, closure, LOCAL, BINDING.bind_call(closure), LOCAL_NAMES, LOCAL_GET)
      rescue ArgumentError => e
        # A Proc that was isolated for a Ractor has no binding. Any other such error is the program's own.
        raise unless e.message.start_with?("Can't create Binding")
      end

      def note_all(notes, holder, via, source, names, get)
        EACH.bind_call(names.bind_call(source)) do |name|
          PUSH.bind_call(notes, holder, via, name, get.bind_call(source, name))
        end
      end
    end
  end
end
