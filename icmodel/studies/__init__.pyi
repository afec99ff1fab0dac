"""The public studies. `lazy_loader` reads this file, so each name loads on first use."""

from .batches import diagnose_runs as diagnose_runs
from .cheaper import cheaper_by_size as cheaper_by_size
from .experts import dispatch_times as dispatch_times
from .experts import expert_widths as expert_widths
from .fabrics import compare_fabric_kinds as compare_fabric_kinds
from .fabrics import compare_networks as compare_networks
from .fabrics import ownership_by_size as ownership_by_size
from .failures import lost_time_by_design as lost_time_by_design
from .frontiers import serving_frontiers as serving_frontiers
from .link_gains import faster_links as faster_links
from .nics import nic_limits as nic_limits
from .plans import best_splits as best_splits
from .plans import training_by_size as training_by_size
from .scale_up import pcie_crossover as pcie_crossover
from .scale_up import pcie_shares as pcie_shares
from .scaling import scaling_by_size as scaling_by_size
from .sharing import tenants as tenants
from .sites import training_across_sites as training_across_sites
