"""What `feast apply` finds. A team's own repository can import from here.

Nothing else imports this file: Feast would take each object for two with one name.
"""

from darwo.feature_repo.views import define, entities, published
from darwo.project import Project

_project = Project.open()

darwo_seed_history, darwo_category_history, darwo_recall_set = define(
    _project.settings, _project.state
)
darwo_seed_item, darwo_marketplace, darwo_category = entities()

# `feast apply` deletes what it does not find, so each set's views need a name here.
globals().update({f"darwo_set_{view.name}": view for view in published(_project)})

# The on-demand view needs darwo wherever the registry is read, so `import *` leaves it out.
__all__ = [name for name in globals() if name.startswith("darwo_")]
if not _project.settings.features.on_demand_view:
    __all__.remove("darwo_recall_set")
