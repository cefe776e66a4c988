import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;

/** Is told of the events of a {@link Hook}. */
interface Listener {
    void hear(ThreadContext context, RubyEvent event, String file, int line, String name);
}
