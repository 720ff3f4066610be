module-whatis "Makes jobs use a colltune decision table"

# The release that was loaded is the one to unload, also if another is current by then.
set loaded COLLTUNE_RELEASE_[regsub -all {[^A-Za-z0-9]} [module-info name] _]
if {[module-info mode remove] && [info exists env($loaded)]} {
    set release $env($loaded)
} else {
    # If you copy this file out of its ship folder, give the path of that folder's env.sh here.
    set file $ModulesCurrentModulefile
    set release [exec readlink -f -- $file]
    while {$release ne "/" && ![file exists $release/check.sh]} {
        set release [file dirname $release]
    }
}
if {[module-info mode load]} {
    if {$release eq "/"} {
        error "colltune: $ModulesCurrentModulefile lies in no ship folder; edit it"
    }
    set stop [exec sh $release/check.sh $release 2>@ stderr]
    if {$stop ne ""} {
        error $stop
    }
}
setenv $loaded $release
