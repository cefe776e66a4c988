import org.jruby.Ruby;
import org.jruby.exceptions.RaiseException;
import org.jruby.runtime.Block;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/**
 * The `raise` probe. JRuby has an event only for the first time that a Ruby exception is raised, so Kernel's
 * `raise` and `fail` are watched too.
 */
final class Raises implements Listener, Watcher {
    private final Log log;

    Raises(Log log) {
        this.log = log;
    }

    void install(Ruby runtime) throws Exception {
        Internals.watch(runtime.getKernel(), this, log, "raise", "fail");
        Internals.watch(runtime.getKernel().getSingletonClass(), this, log, "raise", "fail");
        Events.listen(runtime, log, this, RubyEvent.RAISE);
    }

    @Override
    public void hear(ThreadContext context, RubyEvent event, String file, int line, String name) {
        fire(context, Internals.nameOf(context.getErrorInfo().getType()));
    }

    @Override
    public Object before(ThreadContext context, IRubyObject self, Block block) {
        return log.lane(context).raises;
    }

    @Override
    public void after(ThreadContext context, Object before, Throwable thrown) {
        if (thrown == null || log.lane(context).raises != (Long) before) return;
        if (thrown instanceof RaiseException) {
            fire(context, Internals.nameOf(((RaiseException) thrown).getException().getType()));
        } else if (!(thrown instanceof org.jruby.exceptions.Unrescuable || thrown instanceof StackOverflowError)) {
            fire(context, thrown.getClass().getName());
        }
    }

    private void fire(ThreadContext context, String name) {
        log.lane(context).raises++;
        log.hitHere(context, "raise", name);
    }
}
