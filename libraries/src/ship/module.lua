whatis("Makes jobs use a colltune decision table")

local function quoted(text)
    return "'" .. text:gsub("'", "'\\''") .. "'"
end

-- The release that was loaded is the one to unload, also if another is current by then.
local loaded = "COLLTUNE_RELEASE_" .. myModuleFullName():gsub("%W", "_")
local release = mode() == "unload" and os.getenv(loaded)
if not release then
    -- If you copy this file out of its ship folder, give the path of that folder's env.sh here.
    local file = myFileName()
    release = capture("readlink -f -- " .. quoted(file)):gsub("\n$", "")
    while release ~= "" and not isFile(release .. "/check.sh") do
        release = release:match("^(.*)/") or ""
    end
end
if mode() == "load" then
    if release == "" then
        LmodError("colltune: " .. myFileName() .. " lies in no ship folder; edit it")
    end
    local stop = capture("sh " .. quoted(release .. "/check.sh") .. " " .. quoted(release))
    if stop ~= "" then
        LmodError(stop)
    end
end
setenv(loaded, release)
