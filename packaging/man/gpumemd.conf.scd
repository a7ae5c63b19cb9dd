
# DESCRIPTION

_/etc/gpumemd.conf_ has lines of _key_ = _value_, and # starts a comment. Sizes such as 512MiB or
2G are powers of 1024. Durations are like 250ms, 10m or 7d.

An unknown key, a repeated key or a bad value stops *gpumemd*(8) with the line and the cause. Check
the file with *gpumemd --check-config*, and apply a change with *systemctl reload gpumemd* or SIGHUP.
A reload refuses a bad file whole, and logs each changed setting that needs a restart.

# SETTINGS

Each is shown with its default.
